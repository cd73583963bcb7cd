#!/usr/bin/python3 -S
"""extract.py ROWS: prints made-up orders, as number, customer and amount."""
import sys

for order in range(int(sys.argv[1])):
    sys.stdout.write(f"{order},{order * 7919 % 5000},{order * 31 % 9973 / 100:.2f}\n")
