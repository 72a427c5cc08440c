tpoold-performance(7)

# NAME

tpoold-performance - measurements
