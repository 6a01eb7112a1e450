// Copies the command that precedes the clicked button.
const CONFIRMATION_MILLISECONDS = 1500;

element.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), CONFIRMATION_MILLISECONDS);
});
