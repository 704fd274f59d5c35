"""What benchmarks/search_train.py printed."""

from skillvisor.router.model import Evidence, Model, Relevance

LEXICAL = Model(
    relevance=Relevance(words=6.21, phrases=4.69, name=2.91, meaning=0.0, passage=4.32, headings=2.06),
    evidence=Evidence(
        constant=-11.42,
        words=0.97,
        phrases=0.56,
        name=1.63,
        meaning=0.0,
        coverage=1.08,
        summary_share=4.93,
        summary_mass=1.37,
        known=1.44,
        lead=0.82,
        lead_over_rival=0.4,
        size=1.57,
        length=0.58,
        share_by_size=-1.71,
        remainder=-0.02,
    ),
)
SEMANTIC = Model(
    relevance=Relevance(words=5.24, phrases=3.7, name=2.16, meaning=7.95, passage=4.24, headings=1.17),
    evidence=Evidence(
        constant=-11.23,
        words=0.83,
        phrases=0.45,
        name=1.26,
        meaning=3.08,
        coverage=1.08,
        summary_share=4.57,
        summary_mass=1.04,
        known=1.15,
        lead=0.86,
        lead_over_rival=0.44,
        size=1.64,
        length=0.42,
        share_by_size=-1.91,
        remainder=-0.24,
    ),
)
