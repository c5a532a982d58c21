// Markdown as elements. No text is ever parsed as HTML, and nothing is loaded from anywhere.

import MarkdownIt, { type Token } from "markdown-it";
import { Component, type ComponentChild, h } from "preact";
import { Chart } from "./chart";
import { Scrolling } from "./parts";
import type { Table } from "./tables";

const parser = new MarkdownIt({ html: false, breaks: true });
const LINK_PROTOCOLS = ["https:", "http:", "mailto:"];
const TAGS = new Set([
  "p",
  "blockquote",
  "ul",
  "ol",
  "li",
  "em",
  "strong",
  "s",
  "thead",
  "tbody",
  "tr",
  "th",
  "td",
]);

interface Props {
  text: string;
  /** The results that a chart can be drawn from, oldest first. */
  tables: Table[];
  isStreaming: boolean;
}

export function Markdown({ text, tables, isStreaming }: Props): ComponentChild {
  const lines = text.split(/\r\n?|\n/);
  const blocks: Token[][] = [];
  for (const token of parser.parse(text, {})) {
    if (token.level === 0 && token.nesting >= 0) blocks.push([]);
    blocks.at(-1)?.push(token);
  }
  return (
    <div class="markdown" dir="auto">
      {blocks.map((tokens, index) => (
        <Block
          key={tokens[0]?.map?.[0]}
          tokens={tokens}
          source={lines.slice(...(tokens[0]?.map ?? [0, 0])).join("\n")}
          tables={tables}
          isUnfinished={isStreaming && index === blocks.length - 1}
        />
      ))}
    </div>
  );
}

interface BlockProps {
  tokens: Token[];
  source: string;
  tables: Table[];
  isUnfinished: boolean;
}

/** While a long answer streams, only its last block changes. */
class Block extends Component<BlockProps> {
  shouldComponentUpdate({ source, tables, isUnfinished }: BlockProps): boolean {
    return (
      source !== this.props.source || tables !== this.props.tables || isUnfinished !== this.props.isUnfinished
    );
  }

  render(): ComponentChild {
    return tree(this.props.tokens, this.props);
  }
}

function tree(tokens: Token[], block: BlockProps): ComponentChild[] {
  const root: ComponentChild[] = [];
  const open: [Token, ComponentChild[]][] = [];
  for (const token of tokens) {
    if (token.nesting > 0) {
      open.push([token, []]);
      continue;
    }
    const closed = token.nesting < 0 ? open.pop() : undefined;
    (open.at(-1)?.[1] ?? root).push(closed ? container(...closed) : leaf(token, block));
  }
  return root;
}

function container(token: Token, children: ComponentChild[]): ComponentChild {
  switch (token.type) {
    case "link_open":
      return link(String(token.attrGet("href")), children);
    case "heading_open":
      return <p class="heading">{children}</p>;
    case "table_open":
      return (
        <Scrolling>
          <table>{children}</table>
        </Scrolling>
      );
    case "ordered_list_open":
      return <ol start={Number(token.attrGet("start") ?? 1)}>{children}</ol>;
    default: {
      const align = /right|center/.exec(String(token.attrGet("style")))?.[0];
      return TAGS.has(token.tag) && !token.hidden ? h(token.tag, { class: align }, children) : children;
    }
  }
}

function leaf(token: Token, block: BlockProps): ComponentChild {
  switch (token.type) {
    // An image is shown as its description.
    case "inline":
    case "image":
      return tree(token.children ?? [], block);
    case "code_inline":
      return <code>{token.content}</code>;
    case "fence":
    case "code_block":
      if (token.info.trim() !== "chart") return <pre>{token.content}</pre>;
      return block.isUnfinished ? null : <Chart request={token.content} tables={block.tables} />;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return token.content;
  }
}

/** The model chooses a link's words, so the chat always shows where it really leads. */
function link(href: string, children: ComponentChild[]): ComponentChild {
  const url = URL.canParse(href) ? new URL(href) : undefined;
  if (!url || !LINK_PROTOCOLS.includes(url.protocol) || url.username || url.password) return children;
  // Its query could add recipients and a text that the person does not see.
  if (url.protocol === "mailto:") url.search = "";
  return (
    <a href={url.href} target="_blank" rel="noopener noreferrer nofollow">
      {children} <bdi class="host">({url.host || url.pathname})</bdi>
    </a>
  );
}
