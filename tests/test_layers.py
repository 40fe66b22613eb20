"""`make lint` holds the order of the packages. This holds that of the files inside them."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_even_by_way_of_others():
    graph = grimp.build_graph("classorder", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "classorder.cil.phase" in imports["classorder.cil.run"]
    TopologicalSorter(imports).prepare()  # raises CycleError, with the circle
