import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Copies one topic to another until it is stopped, with ./config.yaml. Arguments: BROKERS FROM TO. */
public class Copy {
  public static void main(String[] args) throws Exception {
    var source =
        KafkaSource.<String>builder()
            .setBootstrapServers(args[0])
            .setTopics(args[1])
            .setValueOnlyDeserializer(new SimpleStringSchema())
            .build();
    var records =
        KafkaRecordSerializationSchema.<String>builder()
            .setTopic(args[2])
            .setValueSerializationSchema(new SimpleStringSchema())
            .build();
    var sink = KafkaSink.<String>builder().setBootstrapServers(args[0]).setRecordSerializer(records).build();

    var flink = StreamExecutionEnvironment.createLocalEnvironment(1, GlobalConfiguration.loadConfiguration("."));
    flink.fromSource(source, WatermarkStrategy.noWatermarks(), "source").sinkTo(sink);
    flink.execute("copy-payments");
  }
}
