import os

os.environ["SHOP_PRECISION"] = "low"
