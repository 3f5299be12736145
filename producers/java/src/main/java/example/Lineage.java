package example;

import io.openlineage.client.Clients;
import io.openlineage.client.OpenLineage;
import io.openlineage.client.OpenLineage.DatasetFacetsBuilder;
import io.openlineage.client.OpenLineage.InputDataset;
import io.openlineage.client.OpenLineage.LifecycleStateChangeDatasetFacet.LifecycleStateChange;
import io.openlineage.client.OpenLineage.OutputDataset;
import io.openlineage.client.OpenLineage.OutputDatasetFacet;
import io.openlineage.client.OpenLineage.OutputDatasetOutputFacetsBuilder;
import io.openlineage.client.OpenLineage.RunEvent.EventType;
import io.openlineage.client.OpenLineageClient;
import io.openlineage.client.utils.UUIDUtils;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** The facets that Lineagewatch reads, on openlineage-java. Copy it and change the names. */
final class Lineage implements AutoCloseable {
  interface Work {
    void run() throws IOException;
  }

  private final OpenLineage spec = new OpenLineage(URI.create("urn:lineagewatch:java-example:1"));
  private final OpenLineageClient client = Clients.newClient(); // reads openlineage.yml
  private final String namespace;

  Lineage(String namespace) {
    this.namespace = namespace;
  }

  /** Sends START, does the work, then sends COMPLETE or FAIL. */
  void run(
      String name, String purpose, String legalBasis, List<InputDataset> inputs, OutputDataset output, Work work)
      throws IOException {
    OpenLineage.JobFacet processing = spec.newJobFacet();
    processing.getAdditionalProperties().putAll(Map.of("purpose", purpose, "legal_basis", legalBasis));
    OpenLineage.Job job = spec.newJob(namespace, name, spec.newJobFacetsBuilder().put("processing", processing).build());
    UUID runId = UUIDUtils.generateNewUUID();

    emit(EventType.START, runId, job, inputs, output);
    EventType end = EventType.FAIL;
    try {
      work.run();
      end = EventType.COMPLETE;
    } finally {
      emit(end, runId, job, inputs, output);
    }
  }

  InputDataset read(Path file) {
    return spec.newInputDatasetBuilder().namespace("file").name(nameOf(file)).build();
  }

  OutputDataset replaced(Path file, Map<String, String> tags) {
    var overwrite = spec.newLifecycleStateChangeDatasetFacet(LifecycleStateChange.OVERWRITE, null);
    return spec.newOutputDataset("file", nameOf(file), tagged(tags).lifecycleStateChange(overwrite).build(), null);
  }

  OutputDataset appended(Path file, Map<String, String> tags) {
    return spec.newOutputDataset("file", nameOf(file), tagged(tags).build(), append().build());
  }

  /** An erasure keeps everybody else's rows, so it is an append too. */
  OutputDataset erased(Path file, String requestId) {
    var facets = append().put("lineagewatch_erasure", outputFacet("requestId", requestId));
    return spec.newOutputDataset("file", nameOf(file), null, facets.build());
  }

  /** The transport sends in the background, so a process that ends without this can lose events. */
  @Override
  public void close() throws Exception {
    client.close();
  }

  private void emit(EventType type, UUID runId, OpenLineage.Job job, List<InputDataset> inputs, OutputDataset output) {
    client.emit(
        spec.newRunEventBuilder()
            .eventType(type)
            .eventTime(ZonedDateTime.now(ZoneOffset.UTC))
            .run(spec.newRunBuilder().runId(runId).build())
            .job(job)
            .inputs(inputs)
            .outputs(List.of(output))
            .build());
  }

  private DatasetFacetsBuilder tagged(Map<String, String> tags) {
    var fields =
        tags.entrySet().stream()
            .map(tag -> spec.newTagsDatasetFacetFields(tag.getKey(), tag.getValue(), "USER", null))
            .toList();
    return spec.newDatasetFacetsBuilder().tags(spec.newTagsDatasetFacet(fields));
  }

  private OutputDatasetOutputFacetsBuilder append() {
    return spec.newOutputDatasetOutputFacetsBuilder().put("lineagewatch_write", outputFacet("mode", "append"));
  }

  private OutputDatasetFacet outputFacet(String key, String value) {
    OutputDatasetFacet facet = spec.newOutputDatasetFacet();
    facet.getAdditionalProperties().put(key, value);
    return facet;
  }

  private static String nameOf(Path file) {
    return file.toAbsolutePath().toString();
  }
}
