// Light or dark: the system's, unless the reader has chosen the other.

const CHOICE = "jobseal.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export function isDark() {
  const chosen = localStorage.getItem(CHOICE);
  return chosen ? chosen === "dark" : system.matches;
}

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(CHOICE) ?? "system";
}

export function switchTheme() {
  if (isDark() !== system.matches) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, isDark() ? "light" : "dark");
  applyTheme();
}
