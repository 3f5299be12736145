"""What follows from the state, the policy and the clock.

The engine runs `spread` for columns before any rule, because a copied column makes a dataset personal for all of them.
A policy that differs only in `purposes` is followed from the datasets that it names. Any other change has everything
judged anew, except the settled requests.
"""
