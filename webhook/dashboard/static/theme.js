// Light or dark: the system's, until the reader chooses. This browser remembers the choice.

const style = document.documentElement.style;

export function switchTheme() {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem("theme", style.colorScheme));
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // Storage is blocked, so the choice lasts only as long as the page.
  }
}

withStorage((storage) => (style.colorScheme = storage.getItem("theme") ?? ""));
