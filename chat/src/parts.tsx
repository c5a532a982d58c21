// Small parts that several others use.

import type { ComponentChild, ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type Action, useChat } from "./context";

const ICONS = {
  list: "M4 6h16M4 12h16M4 18h10",
  plus: "M12 5v14M5 12h14",
  up: "M7 11v9H4v-9zM7 11l4-7a2 2 0 0 1 2 2v4h5a2 2 0 0 1 2 2.4l-1.2 6A2 2 0 0 1 16.8 20H7",
  down: "M7 13V4H4v9zM7 13l4 7a2 2 0 0 0 2-2v-4h5a2 2 0 0 0 2-2.4l-1.2-6A2 2 0 0 0 16.8 4H7",
};

interface IconButtonProps {
  icon: keyof typeof ICONS;
  label: string;
  onClick: () => void;
  isPressed?: boolean;
}

export function IconButton({ icon, label, onClick, isPressed }: IconButtonProps): ComponentChild {
  return (
    <button
      type="button"
      class="icon"
      aria-label={label}
      title={label}
      aria-pressed={isPressed}
      onClick={onClick}
    >
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <path d={ICONS[icon]} />
      </svg>
    </button>
  );
}

/** It takes the focus, so that a keyboard can scroll it. */
export function Scrolling({ children }: { children: ComponentChildren }): ComponentChild {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: WCAG asks this of a region that scrolls
    <div class="scrolling" tabIndex={0}>
      {children}
    </div>
  );
}

export function ActionError({ action }: { action: Action }): ComponentChild {
  return (
    action.error && (
      <p class="notice bad" role="alert">
        {action.error}
      </p>
    )
  );
}

interface ConfirmedProps {
  label: string;
  question: string;
  onConfirm: () => void;
}

/** A button that asks before it acts. */
export function Confirmed({ label, question, onConfirm }: ConfirmedProps): ComponentChild {
  const { say } = useChat();
  const [isAsking, setAsking] = useState(false);
  const confirm = (): void => {
    setAsking(false);
    onConfirm();
  };
  return (
    <>
      <button type="button" aria-expanded={isAsking} onClick={() => setAsking(!isAsking)}>
        {isAsking ? say("cancel") : label}
      </button>
      {isAsking && (
        <div class="confirm">
          <p role="alert">{question}</p>
          <button type="button" class="danger" onClick={confirm}>
            {label}
          </button>
        </div>
      )}
    </>
  );
}
