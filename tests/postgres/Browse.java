import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses the JDBC driver as a tool would, and prints what it finds. The arguments are a URL and a password. */
public class Browse {
    static void show(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            for (String column : columns) found.add(String.valueOf(rows.getObject(column)));
        }
        System.out.println(label + ": " + String.join("|", found));
    }

    public static void main(String[] arguments) throws Exception {
        Connection db = DriverManager.getConnection(arguments[0], "ringmr", arguments[1]);
        DatabaseMetaData meta = db.getMetaData();
        System.out.println("session: " + db.getSchema() + db.getTransactionIsolation() + db.isValid(60));
        show("catalogs", meta.getCatalogs(), "TABLE_CAT");
        show("schemas", meta.getSchemas(), "TABLE_SCHEM");
        show("tables", meta.getTables(null, "public", "shop\\_%", new String[] {"TABLE"}), "TABLE_NAME");
        show("columns", meta.getColumns(null, null, "shop_sales", "%"), "COLUMN_NAME", "TYPE_NAME", "DATA_TYPE");
        show("price", meta.getColumns(null, null, "shop_sales", "price"), "COLUMN_SIZE", "DECIMAL_DIGITS");
        show("bucket", meta.getColumns(null, "public", "shop_people", null), "COLUMN_NAME");
        for (ResultSet none : List.of(
                meta.getPrimaryKeys(null, "public", "shop_sales"),
                meta.getImportedKeys(null, "public", "shop_sales"),
                meta.getExportedKeys(null, "public", "shop_sales"),
                meta.getIndexInfo(null, "public", "shop_sales", false, true),
                meta.getBestRowIdentifier(null, "public", "shop_sales", 0, true),
                meta.getProcedures(null, "public", "%"),
                meta.getProcedureColumns(null, "public", "%", "%"),
                meta.getFunctions(null, "public", "%"),
                meta.getFunctionColumns(null, "public", "%", "%"),
                meta.getUDTs(null, "public", "%", null))) {
            if (none.next()) throw new AssertionError(none.getString(3));
        }
        for (ResultSet some : List.of(
                meta.getTypeInfo(),
                meta.getClientInfoProperties(),
                meta.getTablePrivileges(null, "public", "shop_sales"),
                meta.getColumnPrivileges(null, "public", "shop_sales", "%"))) {
            if (!some.next()) throw new AssertionError(some.getMetaData().getColumnName(1));
        }
        System.out.println("limits: " + meta.getMaxColumnNameLength() + meta.getSQLKeywords().contains("ilike"));

        PreparedStatement query = db.prepareStatement(
            "SELECT * FROM public.shop_sales WHERE id = ? AND city = ? AND price > ? AND sold = ? AND seen > ?"
            + " AND paid = ? AND id = ANY(?)");
        System.out.println("parameters: " + query.getParameterMetaData().getParameterTypeName(4));
        for (int run = 1; run <= 7; run++) { // From the fifth on, it is a named statement with binary results.
            query.setInt(1, 2);
            query.setString(2, "Lima");
            query.setBigDecimal(3, new BigDecimal("10.245"));
            query.setDate(4, java.sql.Date.valueOf("2024-02-29"));
            query.setTimestamp(5, Timestamp.valueOf("2024-02-29 10:30:00.4"));
            query.setBoolean(6, true);
            query.setArray(7, db.createArrayOf("int4", new Integer[] {2, 9}));
            ResultSet rows = query.executeQuery();
            rows.getMetaData().isNullable(1);
            if (run % 6 == 1) show("run " + run, rows, "id", "price", "sold", "seen", "paid", "share");
        }

        db.setAutoCommit(false);
        db.setReadOnly(true);
        Statement paged = db.createStatement();
        paged.setFetchSize(400);
        long sum = 0;
        for (ResultSet rows = paged.executeQuery("FROM range(1000)"); rows.next(); ) sum += rows.getLong(1);
        db.rollback(db.setSavepoint());
        paged.setQueryTimeout(1);
        try {
            paged.executeQuery("SELECT sum(hash(range)) FROM range(10000000000000)");
        } catch (SQLException error) {
            System.out.println("paged: " + sum + " " + error.getSQLState());
        }
        db.rollback();
    }
}
