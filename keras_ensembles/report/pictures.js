// A picture is enlarged while it has the focus, so Escape takes the focus away.
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && document.activeElement.matches(".thumb")) document.activeElement.blur();
});
