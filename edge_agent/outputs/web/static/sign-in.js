// Takes a wrong token out of the address, and keeps a link to an incident through the sign-in.
history.replaceState(null, "", location.pathname + location.hash);
document.forms[0].action = `./${location.hash}`;
