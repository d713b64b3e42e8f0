"""The 22 queries of TPC-H as Ibis expressions, with the specification's validation parameters."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

from ibis import Table, _

Tables = SimpleNamespace  # With an attribute for each of the eight tables.

_PAID = _.l_extendedprice * (1 - _.l_discount)


def _within(day, start: date, end: date):
    return (day >= start) & (day < end)


def _nations_of(t: Tables, region: str) -> Table:
    return t.nation.join(t.region.filter(_.r_name == region), [("n_regionkey", "r_regionkey")])


def _suppliers_of(t: Tables, nation: str) -> Table:
    return t.supplier.semi_join(t.nation.filter(_.n_name == nation), [("s_nationkey", "n_nationkey")])


def _sales(t: Tables) -> Table:
    """Each line with its order and its customer."""
    return t.lineitem.join(t.orders, [("l_orderkey", "o_orderkey")]).join(
        t.customer, [("o_custkey", "c_custkey")]
    )


def _with_part(t: Tables) -> Table:
    return t.lineitem.join(t.part, [("l_partkey", "p_partkey")])


def q1(t: Tables) -> Table:
    return (
        t.lineitem.filter(_.l_shipdate <= date(1998, 9, 2))
        .group_by("l_returnflag", "l_linestatus")
        .agg(
            sum_qty=_.l_quantity.sum(),
            sum_base_price=_.l_extendedprice.sum(),
            sum_disc_price=_PAID.sum(),
            sum_charge=(_PAID * (1 + _.l_tax)).sum(),
            avg_qty=_.l_quantity.mean(),
            avg_price=_.l_extendedprice.mean(),
            avg_disc=_.l_discount.mean(),
            count_order=_.count(),
        )
        .order_by("l_returnflag", "l_linestatus")
    )


def q2(t: Tables) -> Table:
    parts = t.part.filter(_.p_size == 15, _.p_type.endswith("BRASS"))
    return (
        t.partsupp.join(parts, [("ps_partkey", "p_partkey")])
        .join(t.supplier, [("ps_suppkey", "s_suppkey")])
        .join(_nations_of(t, "EUROPE"), [("s_nationkey", "n_nationkey")])
        .filter(_.ps_supplycost == _.ps_supplycost.min().over(group_by="p_partkey"))
        .select("s_acctbal", "s_name", "n_name", "p_partkey", "p_mfgr", "s_address", "s_phone", "s_comment")
        .order_by(_.s_acctbal.desc(), "n_name", "s_name", "p_partkey")
        .limit(100)
    )


def q3(t: Tables) -> Table:
    day = date(1995, 3, 15)
    return (
        _sales(t)
        .filter(_.c_mktsegment == "BUILDING", _.o_orderdate < day, _.l_shipdate > day)
        .group_by("l_orderkey", "o_orderdate", "o_shippriority")
        .agg(revenue=_PAID.sum())
        .relocate("revenue", after="l_orderkey")
        .order_by(_.revenue.desc(), "o_orderdate")
        .limit(10)
    )


def q4(t: Tables) -> Table:
    late = t.lineitem.filter(_.l_commitdate < _.l_receiptdate)
    return (
        t.orders.filter(_within(_.o_orderdate, date(1993, 7, 1), date(1993, 10, 1)))
        .semi_join(late, [("o_orderkey", "l_orderkey")])
        .group_by("o_orderpriority")
        .agg(order_count=_.count())
        .order_by("o_orderpriority")
    )


def q5(t: Tables) -> Table:
    return (
        _sales(t)
        .join(t.supplier, [("l_suppkey", "s_suppkey"), ("c_nationkey", "s_nationkey")])
        .join(_nations_of(t, "ASIA"), [("s_nationkey", "n_nationkey")])
        .filter(_.o_orderdate.between(date(1994, 1, 1), date(1994, 12, 31)))
        .group_by("n_name")
        .agg(revenue=_PAID.sum())
        .order_by(_.revenue.desc())
    )


def q6(t: Tables) -> Table:
    return t.lineitem.filter(
        _within(_.l_shipdate, date(1994, 1, 1), date(1995, 1, 1)),
        _.l_discount.between(Decimal("0.05"), Decimal("0.07")),
        _.l_quantity < 24,
    ).agg(revenue=(_.l_extendedprice * _.l_discount).sum())


def q7(t: Tables) -> Table:
    pair = t.nation.filter(_.n_name.isin(["FRANCE", "GERMANY"]))
    return (
        _sales(t)
        .join(t.supplier, [("l_suppkey", "s_suppkey")])
        .join(pair.select(supp_key="n_nationkey", supp_nation="n_name"), [("s_nationkey", "supp_key")])
        .join(pair.select(cust_key="n_nationkey", cust_nation="n_name"), [("c_nationkey", "cust_key")])
        .filter(_.supp_nation != _.cust_nation, _.l_shipdate.between(date(1995, 1, 1), date(1996, 12, 31)))
        .group_by("supp_nation", "cust_nation", l_year=_.l_shipdate.year())
        .agg(revenue=_PAID.sum())
        .order_by("supp_nation", "cust_nation", "l_year")
    )


def q8(t: Tables) -> Table:
    return (
        _sales(t)
        .join(t.part.filter(_.p_type == "ECONOMY ANODIZED STEEL"), [("l_partkey", "p_partkey")])
        .join(_nations_of(t, "AMERICA"), [("c_nationkey", "n_nationkey")])
        .join(t.supplier, [("l_suppkey", "s_suppkey")])
        .join(t.nation.select(key="n_nationkey", nation="n_name"), [("s_nationkey", "key")])
        .filter(_.o_orderdate.between(date(1995, 1, 1), date(1996, 12, 31)))
        .group_by(o_year=_.o_orderdate.year())
        .agg(mkt_share=(_.nation == "BRAZIL").ifelse(_PAID, 0).sum() / _PAID.sum())
        .order_by("o_year")
    )


def q9(t: Tables) -> Table:
    return (
        _with_part(t)
        .join(t.partsupp, [("l_partkey", "ps_partkey"), ("l_suppkey", "ps_suppkey")])
        .join(t.orders, [("l_orderkey", "o_orderkey")])
        .join(t.supplier, [("l_suppkey", "s_suppkey")])
        .join(t.nation, [("s_nationkey", "n_nationkey")])
        .filter(_.p_name.like("%green%"))
        .group_by(nation=_.n_name, o_year=_.o_orderdate.year())
        .agg(sum_profit=(_PAID - _.ps_supplycost * _.l_quantity).sum())
        .order_by("nation", _.o_year.desc())
    )


def q10(t: Tables) -> Table:
    return (
        _sales(t)
        .join(t.nation, [("c_nationkey", "n_nationkey")])
        .filter(_.l_returnflag == "R", _within(_.o_orderdate, date(1993, 10, 1), date(1994, 1, 1)))
        .group_by("c_custkey", "c_name", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment")
        .agg(revenue=_PAID.sum())
        .relocate("revenue", after="c_name")
        .order_by(_.revenue.desc())
        .limit(20)
    )


def q11(t: Tables) -> Table:
    stock = t.partsupp.join(_suppliers_of(t, "GERMANY"), [("ps_suppkey", "s_suppkey")])
    values = stock.group_by("ps_partkey").agg(value=(_.ps_supplycost * _.ps_availqty).sum())
    return values.filter(_.value > values.value.sum() * 0.0001).order_by(_.value.desc())


def q12(t: Tables) -> Table:
    is_high = _.o_orderpriority.isin(["1-URGENT", "2-HIGH"])
    return (
        t.lineitem.join(t.orders, [("l_orderkey", "o_orderkey")])
        .filter(
            _.l_shipmode.isin(["MAIL", "SHIP"]),
            _.l_shipdate < _.l_commitdate,
            _.l_commitdate < _.l_receiptdate,
            _within(_.l_receiptdate, date(1994, 1, 1), date(1995, 1, 1)),
        )
        .group_by("l_shipmode")
        .agg(high_line_count=_.count(where=is_high), low_line_count=_.count(where=~is_high))
        .order_by("l_shipmode")
    )


def q13(t: Tables) -> Table:
    ordinary = t.orders.filter(~_.o_comment.like("%special%requests%"))
    return (
        t.customer.left_join(ordinary, [("c_custkey", "o_custkey")])
        .group_by("c_custkey")
        .agg(c_count=_.o_orderkey.count())
        .group_by("c_count")
        .agg(custdist=_.count())
        .order_by(_.custdist.desc(), _.c_count.desc())
    )


def q14(t: Tables) -> Table:
    month = _with_part(t).filter(_within(_.l_shipdate, date(1995, 9, 1), date(1995, 10, 1)))
    return month.agg(promo_revenue=100 * _PAID.sum(where=_.p_type.startswith("PROMO")) / _PAID.sum())


def q15(t: Tables) -> Table:
    quarter = t.lineitem.filter(_within(_.l_shipdate, date(1996, 1, 1), date(1996, 4, 1)))
    revenues = quarter.group_by("l_suppkey").agg(total_revenue=_PAID.sum())
    return (
        t.supplier.join(
            revenues.filter(_.total_revenue == _.total_revenue.max()), [("s_suppkey", "l_suppkey")]
        )
        .select("s_suppkey", "s_name", "s_address", "s_phone", "total_revenue")
        .order_by("s_suppkey")
    )


def q16(t: Tables) -> Table:
    criticised = t.supplier.filter(_.s_comment.like("%Customer%Complaints%"))
    return (
        t.partsupp.join(t.part, [("ps_partkey", "p_partkey")])
        .filter(
            _.p_brand != "Brand#45",
            ~_.p_type.startswith("MEDIUM POLISHED"),
            _.p_size.isin([49, 14, 23, 45, 19, 3, 36, 9]),
            _.ps_suppkey.notin(criticised.s_suppkey),
        )
        .group_by("p_brand", "p_type", "p_size")
        .agg(supplier_cnt=_.ps_suppkey.nunique())
        .order_by(_.supplier_cnt.desc(), "p_brand", "p_type", "p_size")
    )


def q17(t: Tables) -> Table:
    return (
        _with_part(t)
        .filter(_.p_brand == "Brand#23", _.p_container == "MED BOX")
        .mutate(usual=_.l_quantity.mean().over(group_by="p_partkey"))
        .filter(_.l_quantity < 0.2 * _.usual)
        .agg(avg_yearly=_.l_extendedprice.sum() / 7)
    )


def q18(t: Tables) -> Table:
    large = t.lineitem.group_by("l_orderkey").agg(quantity=_.l_quantity.sum()).filter(_.quantity > 300)
    return (
        t.orders.join(large, [("o_orderkey", "l_orderkey")])
        .join(t.customer, [("o_custkey", "c_custkey")])
        .select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "quantity")
        .order_by(_.o_totalprice.desc(), "o_orderdate")
        .limit(100)
    )


def q19(t: Tables) -> Table:
    def offer(brand: int, size: str, containers: str, least: int, largest: int):
        return (
            (_.p_brand == f"Brand#{brand}")
            & _.p_container.isin([f"{size} {each}" for each in containers.split()])
            & _.l_quantity.between(least, least + 10)
            & _.p_size.between(1, largest)
        )

    offers = offer(12, "SM", "CASE BOX PACK PKG", 1, 5) | offer(23, "MED", "BAG BOX PKG PACK", 10, 10)
    offers |= offer(34, "LG", "CASE BOX PACK PKG", 20, 15)
    by_air = _.l_shipmode.isin(["AIR", "AIR REG"]) & (_.l_shipinstruct == "DELIVER IN PERSON")
    return _with_part(t).filter(offers, by_air).agg(revenue=_PAID.sum())


def q20(t: Tables) -> Table:
    shipped = (
        _with_part(t)
        .filter(_.p_name.startswith("forest"), _within(_.l_shipdate, date(1994, 1, 1), date(1995, 1, 1)))
        .group_by("l_partkey", "l_suppkey")
        .agg(quantity=_.l_quantity.sum())
    )
    excess = t.partsupp.join(shipped, [("ps_partkey", "l_partkey"), ("ps_suppkey", "l_suppkey")]).filter(
        _.ps_availqty > 0.5 * _.quantity
    )
    suppliers = _suppliers_of(t, "CANADA").filter(_.s_suppkey.isin(excess.ps_suppkey))
    return suppliers.select("s_name", "s_address").order_by("s_name")


def q21(t: Tables) -> Table:
    lines = t.lineitem.select(order="l_orderkey", other="l_suppkey", is_late=_.l_receiptdate > _.l_commitdate)
    late = (
        t.lineitem.filter(_.l_receiptdate > _.l_commitdate)
        .join(t.orders.filter(_.o_orderstatus == "F"), [("l_orderkey", "o_orderkey")])
        .join(_suppliers_of(t, "SAUDI ARABIA"), [("l_suppkey", "s_suppkey")])
        .select("s_name", "l_orderkey", "l_suppkey")
    )
    by_another = (lines.order == late.l_orderkey) & (lines.other != late.l_suppkey)
    return (
        late.filter(by_another.any(), ~(by_another & lines.is_late).any())
        .group_by("s_name")
        .agg(numwait=_.count())
        .order_by(_.numwait.desc(), "s_name")
        .limit(100)
    )


def q22(t: Tables) -> Table:
    coded = t.customer.mutate(cntrycode=_.c_phone[:2])
    chosen = coded.filter(_.cntrycode.isin(["13", "31", "23", "29", "30", "18", "17"]))
    return (
        chosen.filter(_.c_acctbal > chosen.c_acctbal.mean(where=chosen.c_acctbal > 0))
        .anti_join(t.orders, [("c_custkey", "o_custkey")])
        .group_by("cntrycode")
        .agg(numcust=_.count(), totacctbal=_.c_acctbal.sum())
        .order_by("cntrycode")
    )


QUERIES: dict[str, Callable[[Tables], Table]] = {f"Q{n}": globals()[f"q{n}"] for n in range(1, 23)}
