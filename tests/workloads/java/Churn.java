package shop;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Loads, runs and drops classes for ever: copies of {@link Gen00000}, each with a number of its own.
 * A class is called only by the one of three methods that its number modulo 3 picks.
 */
public final class Churn extends ClassLoader {
  private Churn() {}

  public static final class Gen00000 implements Runnable {
    private static volatile long sink;

    static long step(long value) {
      for (long turn = 0; turn < 50; turn++) value = value * value + turn;
      return value;
    }

    @Override
    public void run() {
      sink = step(sink);
    }
  }

  static void call0(Runnable work) {
    for (int turn = 0; turn < 100_000; turn++) work.run();
  }

  static void call1(Runnable work) {
    for (int turn = 0; turn < 100_000; turn++) work.run();
  }

  static void call2(Runnable work) {
    for (int turn = 0; turn < 100_000; turn++) work.run();
  }

  public static void main(String[] args) throws Exception {
    String folder = System.getProperty("java.class.path");
    byte[] original = Files.readAllBytes(Paths.get(folder, "shop/Churn$Gen00000.class"));
    String template = new String(original, StandardCharsets.ISO_8859_1);
    for (int number = 1; ; number++) {
      String name = String.format("Gen%05d", number % 99_999);
      byte[] bytes = template.replace("Gen00000", name).getBytes(StandardCharsets.ISO_8859_1);
      Class<?> made = new Churn().defineClass(null, bytes, 0, bytes.length);
      Runnable work = (Runnable) made.getConstructor().newInstance();
      if (number % 3 == 0) call0(work);
      else if (number % 3 == 1) call1(work);
      else call2(work);
      System.gc();
      if (number == 10) System.out.println("ready");
    }
  }
}
