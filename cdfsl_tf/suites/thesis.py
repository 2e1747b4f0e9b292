"""De Angeli's tables. Published figures are for seen and unseen domains."""

from cdfsl_tf.suites.suite import Claim, Row, Suite

TABLE = Suite(
    folder="thesis",
    rows=(
        Row("diva", (0.91, 0.72)),
        Row("classifier", (0.88, 0.64)),
        Row("meta_trained", (0.95, 0.76)),
        Row("meta_trained_zy"),
        Row("oracle_diva", (0.91, 0.87)),
        Row("oracle_classifier", (0.94, 0.90)),
        Row("meta_oracle", (0.94, 0.93)),
        Row("meta_oracle_adam"),
        Row("oracle_diva_zd_zy", (0.90, 0.64)),
        Row("oracle_diva", (0.88, 0.85), seed=1),
        Row("film", (0.95, 0.70)),
    ),
    claims=(
        Claim("DIVA beats Classifier", "diva", "classifier"),
        Claim("Meta-Trained beats DIVA", "meta_trained", "diva"),
        Claim("Meta-Trained beats Classifier", "meta_trained", "classifier"),
        Claim("On the same encoder, it beats DIVA", "meta_trained_zy", "diva"),
        Claim("On the same encoder, it beats Classifier", "meta_trained_zy", "classifier"),
        Claim("Oracle Classifier beats Oracle DIVA", "oracle_classifier", "oracle_diva"),
        Claim("Adding z_d hurts", "oracle_diva", "oracle_diva_zd_zy"),
        Claim("FiLM hurts", "meta_trained", "film"),
    ),
)
