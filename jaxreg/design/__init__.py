"""The forms of X behind one interface, and how a training set becomes one."""
