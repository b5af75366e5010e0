import { reader, session } from "../api.js";
import { form } from "../controls.js";
import { h } from "../dom.js";
import { checkbox, failure, field } from "../widgets.js";

export function signIn(done, refusal) {
  const key = h("input", { type: "password", required: true, autocomplete: "off" });
  const remember = checkbox("Stay signed in on this device");
  const earlier = refusal && failure(refusal);

  async function submit() {
    earlier?.remove();
    session.begin(key.value.trim(), { remember: remember.control.checked });
    try {
      session.identity = await reader().get("v1/me");
    } catch (error) {
      session.end();
      throw error;
    }
    await done();
  }

  const hint = ["The first one is in ", h("code", "admin.key"), ", in the service's data directory."];
  return h(
    ".panel.sign-in",
    h("h1", "Sign in"),
    h("p.muted", "See what your models have learned, and teach them more."),
    form(submit, field("Key", key, hint), remember, h("button.primary", "Sign in"), earlier),
  );
}
