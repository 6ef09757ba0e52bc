// xterm.js, which is large, so it is loaded when it is first needed.

/**
 * Draws a terminal in `place`, which must be on the page.
 * @param {HTMLElement} place
 * @param {AbortSignal} signal
 * @param {{cols: number, rows: number}} [recordedSize] Makes it read-only. With none, it fits.
 */
export async function openScreen(place, signal, recordedSize) {
  const [{ Terminal }, { FitAddon }] = await Promise.all([
    import("/console/third_party/xterm/xterm.mjs"),
    import("/console/third_party/xterm/addon-fit.mjs"),
  ]);
  signal.throwIfAborted();
  const style = getComputedStyle(place);
  const terminal = new Terminal({
    ...recordedSize,
    disableStdin: Boolean(recordedSize),
    fontFamily: style.fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 10_000,
    scrollOnEraseInDisplay: Boolean(recordedSize),
    theme: { background: style.backgroundColor, foreground: style.color },
    // A guest's links lead nowhere.
    linkHandler: { activate() {} },
  });
  terminal.open(place);
  signal.addEventListener("abort", () => terminal.dispose());
  terminal.attachCustomKeyEventHandler((event) => {
    if (recordedSize) return event.key !== "Tab";
    // Tab belongs to the shell. Ctrl+M does not, since it only doubles Enter.
    if (!event.ctrlKey || event.key !== "m") return true;
    event.preventDefault();
    place.parentElement?.querySelector("button")?.focus();
    return false;
  });
  if (recordedSize) {
    // `clear` and `reset` must not take away what a record has shown.
    terminal.parser.registerCsiHandler({ final: "J" }, ([part]) => part === 3);
    terminal.parser.registerEscHandler({ final: "c" }, () => true);
    return terminal;
  }

  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  fitter.fit();
  const observer = new ResizeObserver(() => fitter.fit());
  observer.observe(place);
  signal.addEventListener("abort", () => observer.disconnect());
  return terminal;
}
