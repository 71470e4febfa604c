import { Component, type ReactNode } from "react";
import { Notice } from "../ui/Notice";

/** Shows a message in place of a screen that has thrown, as when its script is gone after an upgrade. */
export class Crashes extends Component<{ children: ReactNode }, { error?: unknown }> {
  state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Notice tone="bad" title="This screen cannot be shown.">
        Reload the page, since the gateway may have been upgraded. {String(this.state.error)}
      </Notice>
    );
  }
}
