"""What runs in the user's interpreter, beside a copy of the checkout.

That Python may be 3.7 and lack classorder: import only the standard library, numpy, and what
every checkout needs itself.
"""
