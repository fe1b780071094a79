"""A Flask server under load, whose second version has a query that misses its index: shop.py v1|v2."""

import http.client
import logging
import sqlite3
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import telemetry
from flask import Flask
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
from werkzeug.serving import make_server

SCHEMA = """
CREATE TABLE orders AS
WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 50000)
SELECT id, 'user' || (id % 5000) AS customer, id % 97 AS total FROM ids;
CREATE INDEX by_id ON orders (id);
CREATE INDEX by_customer ON orders (customer);"""
ORDERS = {
    "v1": "SELECT id, total FROM orders WHERE customer = ?",
    "v2": "SELECT id, total FROM orders WHERE lower(customer) = ?",
}


def shop(database: str, version: str) -> Flask:
    app = Flask(__name__)

    def query(sql: str, value: object) -> list[object]:
        with closing(sqlite3.connect(database)) as connection:
            cursor = connection.cursor()
            cursor.execute(sql + " ORDER BY total", [value])
            return list(cursor.fetchall())

    @app.get("/order/<int:number>")
    def order(number: int) -> list[object]:
        return query("SELECT customer, total FROM orders WHERE id = ?", number)

    @app.get("/account/<int:number>")
    def account(number: int) -> list[object]:
        return order(number) + query(ORDERS[version], f"user{number}")

    return app


def load(port: int) -> None:
    def get(number: int) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", f"/{'account' if number % 2 else 'order'}/{number}")
            connection.getresponse().read()

    with ThreadPoolExecutor(2) as clients:
        list(clients.map(get, range(600)))


def main(version: str) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with tempfile.NamedTemporaryFile() as database:
        with closing(sqlite3.connect(database.name)) as connection:
            connection.executescript(SCHEMA)
        app = shop(database.name, version)
        telemetry.start("shop")
        FlaskInstrumentor.instrument_app(app)  # type: ignore[no-untyped-call]
        SQLite3Instrumentor().instrument()
        server = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        load(server.port)


if __name__ == "__main__":
    main(sys.argv[1])
