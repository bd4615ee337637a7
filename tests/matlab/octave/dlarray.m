classdef dlarray
    % DLARRAY Just enough of MATLAB's class: dlarray(X, FMT), extractdata and dims.

    properties (Access = private)
        Data
        Labels
    end

    methods

        function d = dlarray(data, labels)
            d.Data = data;
            d.Labels = '';
            if nargin == 2
                assert(numel(labels) >= numel(size(data)), 'Each dimension needs a label.');
                d.Labels = labels;
            end
        end

        function data = extractdata(d)
            data = d.Data;
        end

        function labels = dims(d)
            labels = d.Labels;
        end

    end
end
