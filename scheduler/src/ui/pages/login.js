import { get, keepToken } from "../api.js";
import { form, h } from "../dom.js";

/** @param {HTMLElement} main @param {() => void} goOn */
export function login(main, goOn) {
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "off" });
  const logIn = async () => {
    keepToken(token.value);
    await get("/server");
    goOn();
  };
  main.append(
    form(
      "card stack narrow",
      logIn,
      h("h1", "", "Log in"),
      h(
        "label",
        "field",
        h("span", "", "Token"),
        token,
        h(
          "small",
          "",
          "Open the link that ",
          h("code", "", "anagrammer ui"),
          " prints, or paste the file ",
          h("code", "", "token"),
          " from the server's state folder.",
        ),
      ),
      h("div", "", h("button", "primary", "Log in")),
    ),
  );
  token.focus();
}
