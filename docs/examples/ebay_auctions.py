"""Under- against over-sampling on eBay auctions, with a paired test.

The data comes with the package `dmba` (pip install dmba), the companion of Shmueli,
Bruce, Gedeck and Patel's "Data Mining for Business Analytics".
"""

from importlib.metadata import distribution

import matplotlib.pyplot as plt
import pandas as pd
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from imbsample import DiversifiedUnderSampler, compare_strategies, plot

X = pd.read_csv(distribution("dmba").locate_file("dmba/csvFiles/eBayAuctions.csv.gz"))
y = X.pop("Competitive?")
print(y.value_counts().to_dict())

one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
model = make_pipeline(
    make_column_transformer(
        (one_hot, ["Category", "currency", "endDay"]), remainder="passthrough"
    ),
    DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
)
strategies = {
    "random under": RandomUnderSampler(random_state=0),
    "random over": RandomOverSampler(random_state=0),
    "diversified": DiversifiedUnderSampler(random_state=0),
}
result = compare_strategies(
    model, X, y, strategies=strategies, scoring=["f1", "roc_auc"], cv=10, random_state=0
)
print(result)
for a, b in [("random under", "random over"), ("diversified", "random over")]:
    test = result.test(a, b)
    print(f"{a} - {b}: F1 {test.difference:+.3f}, p = {test.pvalue:.2f}")

figure, ax = plt.subplots(figsize=(6, 2.2), layout="constrained")
plot.comparison(result, ax=ax)
figure.savefig("ebay_auctions.png")
