"""A Flask application with one slow handler."""

from flask import Flask

app = Flask(__name__)


@app.get("/basket")
def basket():
    return {"items": 3}


@app.get("/search")
def search():
    matches = 0
    for product in range(100_000):
        matches += product % 7 == 0
    return {"matches": matches}
