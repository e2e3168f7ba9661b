// Follows the system's theme until the button is used. Loaded before the page is drawn, so that it never flashes.
{
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("asyncjobs-theme") ?? "";

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    button.hidden = false;
    button.addEventListener("click", () => {
      const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
      const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
      root.dataset.theme = chosen === system ? "" : chosen;
      localStorage.setItem("asyncjobs-theme", root.dataset.theme);
    });
  });
}
