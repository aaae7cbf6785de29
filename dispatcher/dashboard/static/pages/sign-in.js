// Asks for a Kubernetes token.

import { h } from "../dom.js";
import { icon } from "../parts/icons.js";
import { note } from "../parts/states.js";
import { prose } from "../parts/text.js";

export function signIn(refusal) {
  // Without a name, the field could not reach an address even if the form were sent.
  const field = { type: "password", required: true, autocomplete: "off", pattern: " *[!-~]+ *" };
  return h(
    "form.sign-in.card",
    icon("lock"),
    h("h1", "Sign in"),
    h("p.quiet", "With a token for the manager cluster. You will see what it may list."),
    !isSecureContext &&
      h(
        "p.banner",
        { tone: "warn" },
        "This connection is not encrypted, so others on the network can read the token.",
      ),
    refusal && h("p.banner", { tone: "bad", role: "alert" }, refusal),
    h("label", "Kubernetes token", h("input", field)),
    h("button.button.primary", "Sign in"),
    note(
      "info",
      prose("For a service account, `kubectl create token NAME` makes one. It stays in this tab."),
    ),
  );
}
