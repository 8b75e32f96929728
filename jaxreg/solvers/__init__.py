"""Pure, jitted solvers, and the certificate that judges them."""
