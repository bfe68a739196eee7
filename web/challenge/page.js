// Earns a pass, then reloads. No URL is ever read or built, so none can lead astray.

const TEXT = {
  en: {
    working: [
      "Checking your browser",
      "This keeps automated traffic out. It takes a moment, and needs nothing from you.",
    ],
    captcha: ["One quick check", "Please confirm that you are a person."],
    done: ["All set", "Taking you to the page…"],
    form: [
      "Your form was not sent",
      "Your browser had to be checked first, and it passed. Go back and send the form again.",
    ],
    cookies: [
      "Cookies are needed",
      "One cookie remembers that you passed this check. Allow cookies for this site, then try again.",
    ],
    busy: ["Too many tries", "Wait a minute, then try again."],
    failed: [
      "The check did not finish",
      "Check your connection and try again. If this keeps happening, tell the site’s owner.",
    ],
    buttons: { retry: "Try again", back: "Back to the form" },
  },
  zh: {
    working: ["正在验证您的浏览器", "此验证用于拦截自动程序，只需片刻，无需任何操作。"],
    captcha: ["请完成验证", "请确认您是真人。"],
    done: ["验证通过", "正在打开页面…"],
    form: ["表单尚未提交", "您的浏览器已通过验证。请返回并重新提交表单。"],
    cookies: ["需要启用 Cookie", "本站用一个 Cookie 记住验证结果。请允许本站使用 Cookie，然后重试。"],
    busy: ["尝试次数过多", "请等待一分钟后重试。"],
    failed: ["验证未能完成", "请检查网络后重试。如果问题持续出现，请联系网站管理员。"],
    buttons: { retry: "重试", back: "返回表单" },
  },
};
/** @typedef {Exclude<keyof typeof TEXT.en, "buttons">} State */

const data = /** @type {HTMLElement} */ (document.querySelector("script[data-challenge]")).dataset;
const text = data.language === "zh" ? TEXT.zh : TEXT.en;
const isForm = "form" in data;

/** @type {<K extends keyof HTMLElementTagNameMap>(to: Node, tag: K) => HTMLElementTagNameMap[K]} */
const add = (to, tag) => to.appendChild(document.createElement(tag));

const root = document.getElementById("tidegate") ?? add(document.body, "div");
root.replaceChildren();
root.lang = text === TEXT.zh ? "zh-Hans" : "en";
const message = add(root, "div");
message.setAttribute("role", "status");
const heading = add(message, "h1");
const detail = add(message, "p");
const progress = add(root, "progress");
progress.setAttribute("aria-label", text.working[0]);
progress.value = 0;
const widget = add(root, "div");
widget.className = "widget";
const button = add(root, "button");
button.textContent = isForm ? text.buttons.back : text.buttons.retry;
// Reloading would send a form again unasked.
const goBack = () => (history.length > 1 ? history.back() : close());
button.onclick = isForm ? goBack : () => location.reload();

/** @param {State} state */
function show(state) {
  root.dataset.state = state;
  [heading.textContent, detail.textContent] = text[state];
  progress.hidden = state !== "working" && state !== "done";
  widget.hidden = state !== "captcha";
  button.hidden = !progress.hidden || !widget.hidden;
  button.focus();
}

/** @returns {Promise<string>} */
const work = () =>
  new Promise((resolve, reject) => {
    const worker = new Worker("/.tidegate/worker.js");
    worker.onerror = reject;
    worker.onmessage = ({ data: news }) => {
      if (typeof news === "string") resolve(news);
      else progress.value = news;
    };
    worker.postMessage({ challenge: data.challenge, difficulty: Number(data.difficulty) });
  });

/** @type {(name: string, body: object) => Promise<number>} */
const post = async (name, body) => {
  const headers = { "Content-Type": "application/json" };
  const signal = AbortSignal.timeout?.(70000);
  return (await fetch(`/.tidegate/${name}`, { method: "POST", headers, body: JSON.stringify(body), signal })).status;
};

/** Reloads, unless the last three reloads each led straight back here. */
function reload() {
  const [count = 0, at = 0] = JSON.parse(sessionStorage.tidegate ?? "[]");
  const [{ type }] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const repeats = type === "reload" && performance.timeOrigin - at < 1000 ? count + 1 : 0;
  if (repeats > 2) {
    // So that "Try again" starts afresh, however soon it is pressed.
    sessionStorage.removeItem("tidegate");
    return show("failed");
  }
  sessionStorage.tidegate = JSON.stringify([repeats, Date.now()]);
  location.reload();
}

async function run() {
  if (!navigator.cookieEnabled) return show("cookies");
  show(data.provider ? "captcha" : "working");
  const answer = await (data.provider ? (await import("./captcha.js")).ask(widget, data) : work());
  progress.value = 1;
  const outcome = await post("answer", { challenge: data.challenge, answer });
  if (outcome === 410 && !isForm) return reload();
  if (outcome !== 204) return show(outcome === 429 ? "busy" : "failed");
  if ((await post("cookie", {})) !== 204) return show("cookies");
  show(isForm ? "form" : "done");
  if (!isForm) reload();
}

run().catch(() => show("failed"));
