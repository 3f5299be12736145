import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;

/** Checks a token's expiry and scope as Kafka does, and wants two SASL extensions besides. */
public class PoolValidator extends OAuthBearerUnsecuredValidatorCallbackHandler {
    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        if (callbacks[0] instanceof OAuthBearerExtensionsValidatorCallback extensions) {
            for (String name : new String[] {"logicalCluster", "identityPoolId"}) {
                if (!extensions.inputExtensions().map().containsKey(name)) {
                    extensions.error(name, "it is missing");
                }
            }
        } else {
            super.handle(callbacks);
        }
    }
}
