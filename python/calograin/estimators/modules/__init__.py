"""Calorimeters that are made of several flat stacks, such as the staves of a barrel and its endcaps."""
