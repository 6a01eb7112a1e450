// Binds a native <select> to the component's value. Gradio's dropdown stays open after Tab, and
// lets the arrow keys scroll the page.
const menu = element.querySelector("select");

function selectCurrentValue() {
  const values = [...menu.options].map((option) => JSON.parse(option.value));
  menu.selectedIndex = values.indexOf(props.value);
}

selectCurrentValue();
watch(["value", "options"], selectCurrentValue);
menu.addEventListener("change", () => (props.value = JSON.parse(menu.value)));
