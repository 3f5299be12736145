import java.util.Map;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Bounds new topics as managed services do. A word in the topic's name chooses another kind of refusal. */
public class TopicLimits implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        String size = topic.configs().get("max.message.bytes");
        if (topic.topic().contains("expiring") && "-1".equals(topic.configs().get("retention.ms"))) {
            throw new PolicyViolationException("retention.ms must not be unlimited");
        }
        if (size != null && topic.topic().contains("fixed")) {
            throw new InvalidConfigurationException("this setting cannot be changed");
        }
        if (size != null && Long.parseLong(size) > 8_388_608) {
            throw new PolicyViolationException("max.message.bytes is too large");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
