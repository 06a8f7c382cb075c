import java.lang.reflect.Field;

/**
 * Holds the main thread as it is while its own constructor runs, with a name and no id yet, and then finishes it. The main
 * thread and attached native ones are listed by the JVM in that state, though only for a moment.
 */
public final class HalfMade {
    public static void main(String[] args) throws ReflectiveOperationException {
        Thread self = Thread.currentThread();
        long id = self.getId();
        Field tid = Thread.class.getDeclaredField("tid");
        tid.setAccessible(true);
        tid.setLong(self, 0);
        Stage.pause("ready");
        tid.setLong(self, id);
        self.setName("finished-and-with-a-long-name");
        for (long end = Stage.after(1); Stage.before(end); ) {
            Stage.burn(1000);
        }
        Stage.pause("done");
    }
}
