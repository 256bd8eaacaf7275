// Gives the texts on the page whose contrast is below the 4.5 of WCAG's level AA.

(() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const color of layers) {
      pen.fillStyle = color;
      pen.fillRect(0, 0, 1, 1);
    }
    const linear = (byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const behind = (element) =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : ["white"];
  const isLow = (element) => {
    const pair = [luminance(behind(element)) + 0.05, luminance([getComputedStyle(element).color]) + 0.05];
    return Math.max(...pair) / Math.min(...pair) < 4.5;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
  const shown = [...document.querySelectorAll("body *")].filter((one) => one.checkVisibility() && hasText(one));
  return shown.filter(isLow).map((element) => element.textContent);
})();
