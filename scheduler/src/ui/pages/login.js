import { form, submitButton } from "../actions.js";
import { logIn } from "../api.js";
import { h } from "../dom.js";
import { withCode } from "../parts.js";

const HELP = "Paste the link that `anagrammer ui` prints, or the file `token` from the server's state folder.";

/** @param {HTMLElement} main @param {() => void} goOn */
export function login(main, goOn) {
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "off" });
  main.append(
    form(
      "card stack narrow login",
      () => logIn(token.value).then(goOn),
      h("h1", "", "Log in"),
      h("label", "field", h("span", "", "Token"), token, h("small", "", withCode(HELP))),
      h("div", "", submitButton("Log in")),
    ),
  );
  token.focus();
}
