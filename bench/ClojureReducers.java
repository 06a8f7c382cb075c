import clojure.java.api.Clojure;
import clojure.lang.IFn;
import java.util.concurrent.Callable;

/** Two folds of Clojure's reducers, one light and one heavy. */
public final class ClojureReducers implements Callable<Long> {
    private static final String SOURCE = String.join("\n",
            "(ns bench (:require [clojure.core.reducers :as r]))",
            "(def numbers (vec (range 1 20001)))",
            "(defn collatz [n] (loop [n (long n) steps 0]",
            "  (cond (== n 1) steps (even? n) (recur (quot n 2) (inc steps)) :else (recur (inc (* 3 n)) (inc steps)))))",
            "(defn total-steps [] (r/fold + (r/map collatz numbers)))",
            "(defn odd-sum [] (r/fold + (r/filter odd? numbers)))",
            "(fn [] (total-steps) (odd-sum) (long (count numbers)))");
    private final IFn folds = (IFn) Clojure.var("clojure.core", "load-string").invoke(SOURCE);

    @Override
    public Long call() {
        return ((Number) folds.invoke()).longValue();
    }
}
