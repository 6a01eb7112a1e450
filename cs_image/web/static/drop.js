// Accepts files that are dropped anywhere on the page. By default the browser would navigate to them.
for (const eventType of ["dragenter", "dragover"]) {
  document.addEventListener(eventType, (event) => event.preventDefault());
}

document.addEventListener("drop", (event) => {
  event.preventDefault();
  if (!event.dataTransfer.files.length) return;
  // Gradio removes the input while an upload is in progress.
  const input = document.querySelector("#upload input[type=file]");
  if (!input) {
    props.value = '<p class="error-message" role="alert">Earlier files are still being read; drop these again.</p>';
    return;
  }
  if (event.target.closest("#upload")) return; // Gradio handles this drop itself.
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});

// Clears the upload status at the next change. A Gradio event could arrive late and clear a newer
// message, so this uses DOM events.
for (const eventType of ["change", "drop"]) {
  document.addEventListener(eventType, () => (props.value = ""), { capture: true });
}
