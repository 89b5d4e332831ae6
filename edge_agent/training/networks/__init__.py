"""Neural networks, and the gradient descent that trains them."""
