"""The PyTorch front end. It translates ATen graphs for the builder, and optimises nothing."""
