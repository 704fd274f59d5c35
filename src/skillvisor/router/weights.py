"""What benchmarks/search_train.py printed."""

from skillvisor.router.model import Evidence, Model, Relevance

LEXICAL = Model(
    relevance=Relevance(words=6.84, phrases=4.45, name=3.11, meaning=0.0),
    evidence=Evidence(
        constant=-10.92,
        words=0.81,
        phrases=0.69,
        name=1.5,
        meaning=0.0,
        coverage=1.26,
        summary_share=4.68,
        summary_mass=1.36,
        known=1.35,
        lead=0.81,
        lead_over_rival=0.36,
        size=1.42,
        length=0.61,
        share_by_size=-1.63,
        remainder=-0.11,
    ),
)
SEMANTIC = Model(
    relevance=Relevance(words=5.25, phrases=3.38, name=2.38, meaning=8.42),
    evidence=Evidence(
        constant=-10.81,
        words=0.51,
        phrases=0.61,
        name=1.03,
        meaning=2.9,
        coverage=1.71,
        summary_share=4.75,
        summary_mass=0.82,
        known=0.84,
        lead=0.9,
        lead_over_rival=0.43,
        size=1.45,
        length=0.83,
        share_by_size=-1.99,
        remainder=-0.57,
    ),
)
