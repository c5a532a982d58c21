// The chat's own words, in the page's language. `{name}` in a text stands for a value.

import { de } from "./de";
import { en, type Texts } from "./en";
import { es } from "./es";
import { fr } from "./fr";
import { pt } from "./pt";

const BUILT_IN: Record<string, Texts | undefined> = { de, en, es, fr, pt };

export interface Language {
  say: (text: keyof Texts, values?: Record<string, string | number>) => string;
  formatTime: (time: string) => string;
}

/** `tag` is the page's `lang`. A language that is not built in gets English, under the app's `own` texts. */
export function language(tag: string, own: Partial<Texts>): Language {
  const locale = /^[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2})?/i.exec(tag.replace("_", "-"))?.[0] ?? "en";
  const texts = { ...(BUILT_IN[locale.split("-")[0]?.toLowerCase() ?? ""] ?? en), ...own };
  const times = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
  return {
    say: (text, values = {}) => texts[text].replace(/\{(\w+)\}/g, (_, name) => String(values[name] ?? "")),
    formatTime: (time) => times.format(new Date(time)),
  };
}
