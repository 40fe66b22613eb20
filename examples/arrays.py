"""An estimator and a function on arrays, on the five standard orders: python arrays.py"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.model_selection import train_test_split

import classorder

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)


def joint(order, seed):  # the upper bound: learn all the classes so far at once
    for count in np.cumsum(order.sizes):
        fed, tested = np.isin(y, order.ids()[:count]), np.isin(y_test, order.ids()[:count])
        yield 100 * RidgeClassifier().fit(X[fed], y[fed]).score(X_test[tested], y_test[tested])


data = X, y, X_test, y_test
frame = classorder.run_study(dataset=data, method=[SGDClassifier(), joint], per_phase=2)
print(frame.pivot(index="order", columns="method", values="average_accuracy"))
classorder.plot(frame, out="arrays.png")
