function ticket = exportArray(varargin)
    % EXPORTARRAY Make a copy of an array or a tree available to other processes.
    %   TICKET = gpuferry.exportArray(A) exports A, a numeric or logical array or a gpuArray.
    %   TICKET is a short char vector that any of your processes on this machine can use as a
    %   key. The export never changes, and it outlives this process.
    %
    %   A can also be a tree: a struct, cell, containers.Map, dictionary or Learnables table,
    %   nested in any way, that holds arrays, sparse arrays, dlarrays and text. Any of those
    %   can go alone too. A tree is one export, and is much faster than one for each array.
    %
    %   TICKET = gpuferry.exportArray(A, OPTION, VALUE, ...) takes these options:
    %     'Name'      A key of your choice. An earlier export of that name is released.
    %     'Replace'   If false, a name that is in use gives gpuferry:exists. Default: true.
    %     'Lifetime'  When the export ends if nobody releases it:
    %                 'process'  with this process
    %                 'space'    10 minutes after the last process leaves (the default)
    %                 'kept'     never (the default with a name)
    %     'Route'     The routes to prepare for. 'host' keeps a gpuArray's copy in host
    %                 memory; a list without 'host' keeps even a small one on the GPU.
    %     'Space'     The space to use. Default: GPUFERRY_SPACE, else 'default'.
    %
    %   A name is text in any script, of up to 255 bytes as UTF-8. It is not normalized.
    %   GPUFERRY_SPACE is read once, at this process's first call. A gpuArray of at most 2 MiB
    %   goes to host memory, where it is read faster, unless 'Route' forbids that.
    %
    %   An array has up to 32 dimensions, and can't hold complex integers. A tree has up to
    %   100,000 leaves, 64 levels and 64 MiB of text. Function handles, objects and other
    %   tables are refused by their path. Every value keeps its class and size, and:
    %     VALUE           KEEPS                          IN PYTHON
    %     struct          the order of its fields        dict
    %     cell            its size                       list, in column order
    %     struct array    its fields, even when empty    list, in column order
    %     char            every character                str, or a list of a matrix's rows
    %     string          which are missing              str or a list. Missing is None
    %     containers.Map, its types. Keys must be text   dict. A key that is no integer is text
    %     dictionary      or real numbers
    %     sparse          its place, host or GPU         a sparse array
    %     dlarray         its labels, not its tracing    an array
    %     Learnables or   its rows' order. Layer and     dict, with keys such as 'fc.Weights'
    %     State table     Parameter become strings
    %   Structs, cells, rows of text and full arrays are the fastest: each of the others costs
    %   a call of M code.
    %
    %   Example:
    %     ticket = gpuferry.exportArray(magic(4), 'Name', 'weights');
    %     W = gpuferry.importArray('weights');  % in any process
    %     results = gpuferry.exportArray(struct('loss', 0.25, 'grad', {{W, 2 * W}}));
    %     gpuferry.release({ticket, results});
    %
    %   See also gpuferry.importArray, gpuferry.sum, gpuferry.release.

    try
        [pending, ticket] = gpuferry.internal.gateway('exportArray', varargin{:});
        if pending
            ticket = gpuferry.internal.resume(pending, 'exportArray', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'exportArray', varargin));
    end
end
