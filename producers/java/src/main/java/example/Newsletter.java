package example;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** Three jobs on two files in the working directory: subscribers.txt, and a copy for the mailing house. */
public final class Newsletter {
  private static final Path SUBSCRIBERS = Path.of("subscribers.txt");
  private static final Path MAILING = Path.of("mailing.txt");
  private static final Map<String, String> CONTACTS = Map.of("data_category", "contact", "subject_type", "customer");

  public static void main(String[] args) throws Exception {
    String command = args.length == 0 ? "" : args[0] + "/" + (args.length - 1);
    try (Lineage lineage = new Lineage("newsletter")) {
      switch (command) {
        case "subscribe/1" ->
            lineage.run("subscribe", "newsletter", "consent", List.of(), lineage.appended(SUBSCRIBERS, CONTACTS),
                () -> Files.write(SUBSCRIBERS, List.of(args[1]), CREATE, APPEND));
        case "export/0" ->
            lineage.run("export", "newsletter", "consent", List.of(lineage.read(SUBSCRIBERS)),
                lineage.replaced(MAILING, CONTACTS),
                () -> Files.write(MAILING, Files.readAllLines(SUBSCRIBERS)));
        case "erase/2" ->
            lineage.run("erase", "data-subject-erasure", "legal-obligation", List.of(),
                lineage.erased(SUBSCRIBERS, args[1]),
                () -> Files.write(SUBSCRIBERS,
                    Files.readAllLines(SUBSCRIBERS).stream().filter(line -> !line.equals(args[2])).toList()));
        default -> {
          System.err.println("usage: subscribe ADDRESS | export | erase REQUEST_ID ADDRESS");
          System.exit(2);
        }
      }
    }
  }
}
