"""What the network is shown. The daemon and pretraining run this same code, with one row for each signal or plant.

Time is counted in steps, 24 to a horizon, and size in the signal's own recent movement. So no unit or speed matters.
The rows run along each array's last axis: a feature is then one stretch of memory, on which NumPy starts quickest.
"""
