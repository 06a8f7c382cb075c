/** One thread after another works briefly at the bottom of 1,200 calls. */
public final class Burrows {
    static void dig(int depth) {
        if (depth == 0) {
            Limits.use(2);
        } else {
            dig(depth - 1);
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Stage.pause("ready");
        for (long end = Stage.after(4); Stage.before(end); ) {
            Thread thread = new Thread(() -> dig(1200));
            thread.start();
            thread.join();
        }
        Stage.pause("done");
    }
}
