// Marks a panel as inert unless it belongs to the newest request. This runs in the browser, so a
// panel dims before the server has received the change. An inert panel cannot be clicked, copied
// or focused.
function updateInertState() {
  const requestId = element.firstElementChild?.dataset.run;
  element.inert = requestId === undefined || Number(requestId) !== window.newestRequest;
}

document.addEventListener("request", updateInertState);
new MutationObserver(updateInertState).observe(element, {
  childList: true,
  subtree: true,
  attributeFilter: ["data-run"],
});
