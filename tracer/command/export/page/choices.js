// The reader's choices of process and tabs. They live in the address, so they outlast a reload and
// can be sent to someone else.
/* exported recall, remember */

const choices = () => new URLSearchParams(window.location.hash.slice(1));

// Returns a string, or null.
function recall(name) {
  return choices().get(name);
}

function remember(name, value) {
  const all = choices();
  all.set(name, value);
  window.location.replace(`#${all}`);
}
