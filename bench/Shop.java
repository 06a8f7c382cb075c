import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.catalina.startup.Tomcat;

/** A web service on loopback: Tomcat, with a query through HikariCP to H2 for each request. It prints its port. The argument is a directory for it. */
public final class Shop extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final int CUSTOMERS = 1000;
    private static final HikariDataSource DATABASE = new HikariDataSource();

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        StringBuilder json = new StringBuilder("[");
        try (Connection connection = DATABASE.getConnection();
                PreparedStatement query = connection.prepareStatement("select id, item, price from orders where customer = ? order by price")) {
            query.setInt(1, ThreadLocalRandom.current().nextInt(CUSTOMERS));
            for (ResultSet rows = query.executeQuery(); rows.next(); ) {
                json.append(String.format("{\"id\":%d,\"item\":\"%s\",\"price\":%.2f},", rows.getInt(1), rows.getString(2), rows.getDouble(3)));
            }
        } catch (SQLException e) {
            throw new IOException(e);
        }
        response.setContentType("application/json");
        response.getWriter().append(json).append("null]");
    }

    public static void main(String[] args) throws Exception {
        DATABASE.setJdbcUrl("jdbc:h2:mem:shop");
        try (Connection connection = DATABASE.getConnection()) {
            connection.createStatement().execute("create table orders as select x id, mod(x, " + CUSTOMERS + ") customer, concat('item ', x) item,"
                + " rand() * 100 price from system_range(1, 50000); create index on orders (customer)");
        }
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(args[0]);
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
        Tomcat.addServlet(tomcat.addContext("", null), "shop", new Shop()).addMapping("/");
        tomcat.start();
        System.out.println(tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }
}
