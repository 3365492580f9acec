// Before printing, expand the nested sections of each open case.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll(".case[open] details, details.every")) {
    details.open ||= !details.closest(".case:not([open])");
  }
});
