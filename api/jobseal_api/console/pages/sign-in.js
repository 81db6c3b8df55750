import { h } from "../ui/dom.js";
import { button, field, problem, prose } from "../ui/widgets.js";

/** With `kept`, the tab has a key that could not be checked, which can be tried again. */
export function signInPage(signIn, error, kept) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.key.value.trim());
  };
  return h(
    "main.door",
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "console/icon.svg", alt: "" }),
      h("h1", "Sign in to jobseal"),
      error && problem(error),
      kept && button("Try again", () => signIn()),
      field(
        "API key",
        h("input", { name: "key", type: "password", placeholder: "jsk_…", required: true, autocomplete: "off" }),
      ),
      h("button.primary", "Sign in"),
      h("small", prose("`jobseal keys create NAME` makes a key. It is kept in this tab until you close it.")),
    ),
  );
}
